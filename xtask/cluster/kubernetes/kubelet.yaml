apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: pki/kubelet.crt
tlsPrivateKeyFile: pki/kubelet.key
authentication:
  x509:
    clientCAFile: pki/ca.crt

# The node is a guest on its machine: it takes swap, a full disk and missing privileges as they come.
featureGates:
  KubeletInUserNamespace: true
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 50Mi
volumePluginDir: /var/lib/kubelet/plugins
resolvConf: ""
