# The template of counter.mjs, for agents that were started in the directory above this one:
#   berth create template -f examples/counter.yaml
metadata:
  name: counter
sandboxConfig:
  sandboxClass: process
containers:
  - name: counter
    command: [node, examples/counter.mjs]
    # The process driver probes the PORT that it gives the workload, in place of this port,
    # and names the directory in BERTH_VOLUME_DATA, in place of mounting it.
    wakeupProbe:
      httpGet: { path: /ready, port: 8080 }
    volumeMounts:
      - { name: data, mountPath: /data }
volumes:
  - name: data
    durableDir: {}
