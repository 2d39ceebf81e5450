"""The catalog as the tools of a library. Import the module of the one that you use."""
