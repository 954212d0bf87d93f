apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
  namespace: kube-system
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 2
  containers:
    - name: kube-apiserver
      image: localhost/toolbox:1
      workingDir: /pki
      command:
        - /kubernetes/kube-apiserver
        - --advertise-address=10.200.0.1
        - --service-cluster-ip-range=10.96.0.0/16
        - --etcd-servers=http://127.0.0.1:2379
        - --authorization-mode=Node,RBAC
        - --client-ca-file=ca.crt
        - --tls-cert-file=apiserver.crt
        - --tls-private-key-file=apiserver.key
        - --kubelet-certificate-authority=ca.crt
        - --kubelet-client-certificate=apiserver.crt
        - --kubelet-client-key=apiserver.key
        - --kubelet-preferred-address-types=InternalIP
        - --service-account-issuer=https://kubernetes.default.svc
        - --service-account-key-file=tokens.key
        - --service-account-signing-key-file=tokens.key
        # A watch that names no timeout ends after 5 to 10 seconds, not 30 to 60 minutes.
        - --min-request-timeout=5
        # The cache needs progress notifications, which Debian 12's etcd cannot send.
        - --watch-cache=false
      volumeMounts:
        - {name: programs, mountPath: /kubernetes, readOnly: true}
        - {name: libraries, mountPath: /usr, readOnly: true}
        - {name: pki, mountPath: /pki, readOnly: true}
  volumes:
    - {name: programs, hostPath: {path: /run/kubernetes-bin}}
    - {name: libraries, hostPath: {path: /usr}}
    - {name: pki, hostPath: {path: /etc/kubernetes/pki}}
