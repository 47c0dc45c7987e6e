name: triton
