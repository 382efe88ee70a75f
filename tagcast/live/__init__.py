"""The live service: joins the adapters to the core."""
