# The server alone, on nodes that have berth.dev/role=control as a label and as a NoSchedule taint.
placement:
  control:
    nodeSelector: { berth.dev/role: control }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: control, effect: NoSchedule }

# A release that has workers brings its own controller.
controller:
  enabled: false
pools: []
