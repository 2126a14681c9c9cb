"""The process's settings, and the files that it saves."""

from proa._modules import lazy_names

__getattr__ = lazy_names(
    __name__,
    {
        "core": "proa.base",
        **dict.fromkeys(
            [
                "Parameter",
                "_current_expected_place",
                "_current_expected_place_",
                "_dygraph_tracer",
                "_no_check_dy2st_diff",
                "convert_np_dtype_to_dtype_",
                "in_dygraph_mode",
                "in_dynamic_or_pir_mode",
                "in_pir_mode",
                "use_pir_api",
            ],
            "proa.base.framework",
        ),
        **dict.fromkeys(
            [
                "CPUPlace",
                "CUDAPlace",
                "ParamAttr",
                "base",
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
