# Nodes have berth.dev/role=control or berth.dev/role=compute, as a label and as a NoSchedule taint.
placement:
  control:
    nodeSelector: { berth.dev/role: control }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: control, effect: NoSchedule }
  compute:
    nodeSelector: { berth.dev/role: compute }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: compute, effect: NoSchedule }
