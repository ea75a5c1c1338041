"""SAC from pixels. DrQ and SVEA are SAC with other views of the picture."""
