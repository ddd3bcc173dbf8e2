"""Unity ML-Agents worlds: a gRPC connection to their players, and an adapter to Gymnasium."""
