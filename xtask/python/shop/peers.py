"""What the Go shop's `serve` offers."""

HTTP = "http://127.0.0.1:8080"
PRODUCT = f"{HTTP}/products/1"
# Answers each line with one of twice its length.
WAREHOUSE = ("127.0.0.1", 7000)
# Reads, and never answers.
SINK = ("127.0.0.1", 7001)

# Too long to pass for a ping.
ORDER = b"a fine thing " * 30 + b"\n"
