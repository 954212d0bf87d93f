{{- $agent := .Values.agent -}}
{{- $readsMemory := or $agent.goroutines $agent.stacks -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kleak.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kleak.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- merge (include "kleak.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "kleak.name" . }}
      # The census sees only the processes of its own pid namespace.
      hostPID: true
      # The links of a Service named kleak would look like settings.
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: kleak
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [agent]
          env:
            - name: KLEAK_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- range $name, $value := include "kleak.settings" $agent | fromYaml }}
            {{- with $value }}
            - name: {{ $name }}
              value: {{ quote . }}
            {{- end }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ splitList ":" $agent.listen | last }}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          # A restart loses the history, so a busy node gets three minutes of patience.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # Kubernetes gives added capabilities to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON{{ if $readsMemory }}, SYS_PTRACE{{ end }}]
            seccompProfile:
              type: RuntimeDefault
            {{- if and $readsMemory (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
            # The runtime's profile lets a container read only processes of the same profile.
            appArmorProfile:
              type: Unconfined
            {{- end }}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            # Only the links are here. The logs that they point to stay out of reach.
            - name: container-links
              mountPath: /var/log/containers
              readOnly: true
            - name: control-socket
              mountPath: {{ dir $agent.socket | quote }}
            {{- if $agent.cgroup }}
            - name: cgroup
              mountPath: /cgroup
              readOnly: true
            {{- end }}
            {{- if $agent.record }}
            - name: recordings
              mountPath: /recordings
            {{- end }}
            {{- if $agent.kubeconfigSecret }}
            - name: kubeconfig
              mountPath: /etc/kleak
              readOnly: true
            {{- end }}
      volumes:
        - name: container-links
          hostPath:
            path: {{ quote $agent.containerLinks }}
            type: Directory
        - name: control-socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        {{- with $agent.cgroup }}
        - name: cgroup
          hostPath:
            path: {{ quote . }}
            type: Directory
        {{- end }}
        {{- with $agent.record }}
        - name: recordings
          hostPath:
            path: {{ dir . | quote }}
            type: DirectoryOrCreate
        {{- end }}
        {{- with $agent.kubeconfigSecret }}
        - name: kubeconfig
          secret:
            secretName: {{ quote . }}
        {{- end }}
