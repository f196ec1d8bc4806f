"""What `sam build` runs, through layers/shared/Makefile: packs the layer and the functions.

It needs only the standard library and uv, so that it runs straight from a project's wheel.
"""
