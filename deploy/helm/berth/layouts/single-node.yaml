# Everything on one node, which has the label berth.dev/role=all and the taint berth.dev/role=all:NoSchedule.
placement:
  control:
    nodeSelector: { berth.dev/role: all }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: all, effect: NoSchedule }
  compute:
    nodeSelector: { berth.dev/role: all }
    tolerations:
      - { key: berth.dev/role, operator: Equal, value: all, effect: NoSchedule }

poolDefaults:
  # Pods on one node can share such a volume, and every storage class has it.
  snapshots: { accessMode: ReadWriteOnce }
