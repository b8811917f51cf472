from wakeline.pipeline.conformance import assert_same, check_node, check_source, scripted  # noqa: F401
