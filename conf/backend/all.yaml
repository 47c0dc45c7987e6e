# torch, and every backend that the plugin declares.
name: all
