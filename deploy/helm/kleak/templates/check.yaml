{{- /*
The agent does not start with a bad selector. So before Helm changes anything, this Job has the image read the selectors,
and the install or upgrade fails if the Job does.
*/ -}}
{{- with .Values.agent.ignore -}}
{{- /* The Job must not have the agents' labels, or the DaemonSet, Prometheus and the plugin would take its pod for an agent. */ -}}
{{- $labels := dict "app.kubernetes.io/name" "kleak-check" "app.kubernetes.io/instance" $.Release.Name -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "kleak.name" $ | trunc 50 | trimSuffix "-" }}-check-ignore
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # A failed Job stays until the next attempt, since Helm before 3.18 does not print its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- merge $labels ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "kleak.placement" $ | nindent 6 }}
      containers:
        - name: kleak
          {{- include "kleak.image" $ | nindent 10 }}
          args: [agent, --dry-run]
          env:
            - name: KLEAK_IGNORE
              value: {{ join ";" . | quote }}
          resources:
            {{- toYaml $.Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
{{- end }}
