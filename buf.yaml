version: v2
modules:
  - path: proto
# The strictest set, since the package exports the generated code. It holds the stored format too.
breaking:
  use:
    - FILE
lint:
  use:
    - STANDARD
  ignore_only:
    # The wire names of ateapi are Agent Substrate's, and the guest's are E2B's, so these cannot be met there.
    PACKAGE_VERSION_SUFFIX: [proto/ateapi, proto/filesystem, proto/process]
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/ateapi]
    RPC_RESPONSE_STANDARD_NAME: [proto/ateapi]
    SERVICE_SUFFIX: [proto/ateapi, proto/filesystem, proto/process]
