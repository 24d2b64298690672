"""The experiments of Duque, Wolf and Moon, "Diffusion Transport Alignment". Run `python -m benchmarks.paper -h`."""
