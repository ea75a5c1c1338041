"""What repscope needs of the machine: files, memory, cores, and a way to speak to the user."""
