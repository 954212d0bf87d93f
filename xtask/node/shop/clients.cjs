// What the healthy and the leaking callers share. A library is loaded only by the mode that uses it.
"use strict";

const http = require("node:http");

const SERVER = "http://127.0.0.1:8080";
let pool;
let cluster;

module.exports = {
  PRODUCT: `${SERVER}/products/1`,
  CHANGES: `${SERVER}/api/v1/namespaces/shop/pods`,
  FEED: { host: "127.0.0.1", port: 7002 },
  // Too long to pass for a ping.
  ORDERS: `select '${"a fine thing ".repeat(30)}'`,
  agent: new http.Agent({ keepAlive: true }),

  database() {
    pool ??= new (require("pg").Pool)({ host: "127.0.0.1", user: "postgres", max: 900 });
    return pool;
  },

  // The configuration, and the library.
  kubernetes() {
    const library = require("@kubernetes/client-node");
    if (!cluster) {
      cluster = new library.KubeConfig();
      cluster.loadFromClusterAndUser({ name: "shop", server: SERVER, skipTLSVerify: true }, { name: "shop" });
    }
    return [cluster, library];
  },
};
