version: v2
clean: true
inputs:
  - directory: proto
  - directory: node_modules/google-proto-files
    paths:
      - node_modules/google-proto-files/google/rpc/status.proto
      - node_modules/google-proto-files/google/rpc/error_details.proto
    types: [google.rpc.Status, google.rpc.BadRequest, google.rpc.ErrorInfo]
  - directory: node_modules/grpc-health-check/proto
  - directory: node_modules/@grpc/reflection/build/proto
    paths: [node_modules/@grpc/reflection/build/proto/grpc/reflection/v1/reflection.proto]
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=ts, import_extension=js]
