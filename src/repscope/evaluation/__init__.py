"""What is done with a trained agent: its returns, measurement, saliency and video."""
