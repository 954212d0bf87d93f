apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/pki/proxy.conf
clusterCIDR: 10.244.0.0/24
# Zero leaves each of these as the machine has it.
oomScoreAdj: 0
conntrack:
  maxPerCore: 0
  tcpCloseWaitTimeout: 0s
  tcpEstablishedTimeout: 0s
