"""The home: feature shards, the hashes of source files, and where runs and models lie."""
