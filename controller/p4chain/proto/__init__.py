"""The messages between the controller and the data plane. The build generates the _pb2 modules."""
