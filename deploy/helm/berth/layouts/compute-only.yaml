# Workers and their controller, on nodes that have berth.dev/role=compute as a label and as a NoSchedule taint.
# Also set cluster.name, external.server, external.url and credentials.existingSecret.
placement:
  compute:
    nodeSelector: { berth.dev/role: compute }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: compute, effect: NoSchedule }

server:
  enabled: false
