global:
  # The default of a minute, at the default window.
  scrape_interval: {ms:0.1}ms

scrape_configs:
  - job_name: services
    file_sd_configs:
      - files: ["{folder}/targets.json"]
