version: v2
lint:
  use:
    - STANDARD
  ignore_only:
    # Stored jobs have no purpose set, so PURPOSE_TRAIN has to be the zero value.
    ENUM_ZERO_VALUE_SUFFIX:
      - berth/v1/job.proto
breaking:
  use:
    - FILE
    - FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED
  ignore_only:
    # No client is generated from this file.
    FIELD_NO_DELETE:
      - berth/v1/internal.proto
