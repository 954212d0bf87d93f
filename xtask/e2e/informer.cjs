// Keeps one informer running, from inside a cluster, as the library's own example does.
// Usage: node informer.cjs FOLDER-OF-A-RELEASE-OF-@kubernetes/client-node
"use strict";

async function main() {
  const loaded = await import(require.resolve(process.argv[2]));
  const kubernetes = loaded.default ?? loaded;
  const config = new kubernetes.KubeConfig();
  config.loadFromCluster();
  const core = config.makeApiClient(kubernetes.CoreV1Api);
  const informer = kubernetes.makeInformer(config, "/api/v1/namespaces", () => core.listNamespace());
  informer.on("error", (error) => {
    console.error(String(error));
    setTimeout(() => informer.start(), 5000);
  });
  await informer.start();
}

// Once the leak has used up the descriptors, the process should still be there to be looked at.
process.on("unhandledRejection", (error) => console.error(String(error)));
main();
