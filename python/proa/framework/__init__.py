"""The process's settings, and the files that it saves."""

from proa._modules import lazy_names

__getattr__ = lazy_names(
    __name__,
    {
        "core": "proa.base",
        "Parameter": "proa.base.framework",
        "in_dygraph_mode": "proa.base.framework",
        "use_pir_api": "proa.base.framework",
        "_current_expected_place": "proa.base.framework",
        **dict.fromkeys(
            [
                "CPUPlace",
                "CUDAPlace",
                "ParamAttr",
                "get_default_dtype",
                "in_dynamic_mode",
                "load",
                "no_grad",
                "save",
                "seed",
                "set_default_dtype",
            ],
            "proa",
        ),
    },
)
