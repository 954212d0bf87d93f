{{- $agent := .Values.agent -}}
{{- $readsMemory := or $agent.goroutines $agent.stacks -}}
{{- $state := $agent.state -}}
{{- $strategy := .Values.updateStrategy | default (dict "rollingUpdate" (dict "maxUnavailable" "10%")) -}}
{{- if and $state (($strategy.rollingUpdate).maxSurge | default 0 | toString | trimSuffix "%" | ne "0") -}}
{{- fail "updateStrategy: maxSurge would run two agents on one state file; use maxUnavailable, or set agent.state to \"\"" -}}
{{- end -}}
{{- $extraEnv := dict -}}
{{- range .Values.extraEnv }}{{ $_ := set $extraEnv .name true }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kleak.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kleak.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml $strategy | nindent 4 }}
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
      {{- include "kleak.placement" . | nindent 6 }}
      containers:
        - name: kleak
          {{- include "kleak.image" . | nindent 10 }}
          args: [agent]
          env:
            {{- if not $extraEnv.KLEAK_NODE }}
            - name: KLEAK_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- end }}
            {{- $release := dict "KLEAK_RELEASE" (include "kleak.release" .) }}
            {{- range $name, $value := include "kleak.settings" $agent | fromYaml | merge $release }}
            {{- if and $value (not (hasKey $extraEnv $name)) }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - name: {{ quote .name }}
              {{- if .valueFrom }}
              valueFrom:
                {{- toYaml .valueFrom | nindent 16 }}
              {{- else if hasKey . "value" }}
              {{- /* Kubernetes takes only strings, and `quote` alone would write a million as 1e+06. */}}
              value: {{ kindIs "string" .value | ternary .value (toJson .value) | quote }}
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
          # A restart loses the probes' counts and may lose history, so a busy node gets three minutes of patience.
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
              {{- .Values.seccompProfile | default (dict "type" "RuntimeDefault") | toYaml | nindent 14 }}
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
            {{- if $state }}
            - name: state
              mountPath: /state
            {{- end }}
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
        {{- with $state }}
        # Each release has its own folder, so two on one node share no file.
        - name: state
          hostPath:
            path: {{ printf "%s/%s" (dir .) (include "kleak.release" $) | quote }}
            type: DirectoryOrCreate
        {{- end }}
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
