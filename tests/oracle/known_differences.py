"""The disagreements with Paddle that docs/differences.md lists, each under the start of its line.

An entry has the kinds of disagreement, the functions, and what the report of it must contain. All
are regular expressions; a space separates choices, and a function needs only the end of its path.
"""
# ruff: noqa: E501

import re

ANY, RESULTS = r"[\w.]+", "value dtype shape result gradient"
POOLS = r"\w*(pool|Pool)\d[dD]"
RIGHT = r"\(differences say proa\)"
#: The cases with `out=` have it last among their inputs.
IN_OUT = r"out=.*\} input "

KNOWN = [
    # What only one of the two takes.
    ("Half dtypes", "accepts", ANY, r"\{.*(dtype|mixed|:number)|type of data|must be Tensor|'shape'$|GPU|cpu kernel"),
    ("An empty or 0-d tensor", "accepts", ANY, r"\{.*(empty|0-d|rank|broadcast)"),
    ("A tensor, list or NumPy scalar for a number", "accepts", ANY, r"\{.*\w:\w|must be (double|scalar|list)|length must be|'int' object|not 'list'|must be float"),
    ("A spelling", "accepts", ANY, r"has no attribute|unexpected keyword|NotImplementedError|\{.*\bout\b"),
    ("A value that only a kernel", "accepts", r"layer_norm LayerNorm Transformer\w+ [mM]axout log_loss bilinear as_complex view_as_complex strided_slice (Zero)?[pP]ad(\dD)? InstanceNorm\dD softmax_with_cross_entropy cosine_similarity sigmoid_focal_loss swiglu solve crop diagonal_scatter scatter_reduce uniform normal range randint\w* compat.m(ax|in) send_\w+ getitem __[gs]etitem__ [eE]mbedding fused_rotary\w+ i?stft elu SpectralNorm \w*Spectrogram MFCC nms CosineEmbeddingLoss copy ormqr where unflatten fractional_max_pool\dd gammaincc? viterbi_decode softmax_mask_fuse cross_entropy TripletMarginWithDistanceLoss triplet_margin_with_distance_loss isclose allclose", ""),
    ("`fftshift`", "accepts", "i?fftshift", ""),
    ("`segment_sum`", "accepts", r"segment_\w+", "sorted"),
    ("Bad arguments beside an empty tensor", f"refuses {RESULTS} stop_gradient view", ANY, r"\{.*empty"),
    ("Sizes that do not fit", "refuses", rf"{POOLS} [cC]onv\w+ \w*_?norm (Zero)?[pP]ad(\dD)? zeropad2d affine_grid class_center_sample \w+_loss \w+Loss label_smooth unfold Unflatten \w+Cell scaled_dot_product_attention weight_quantize geometric.\w+ fft.\w+ det eigh triangular_solve repeat_interleave where scatter_nd\w* index_add bernoulli binomial poisson geometric exponential standard_gamma histogram\w* masked_scatter permute transpose unstack fill_diagonal gammaincc? pdist searchsorted broadcast_to topk SimpleRNN GRU LSTM __setitem__ Unfold \w*dropout\w* trapezoid cumulative_trapezoid unflatten crop multiplex grid_sample index_fill nms compat.m(in|ax) \w*Spectrogram MFCC viterbi_decode sparse.transpose Transformer\w+ distribution.\w+ Adadelta compute_fbank_matrix cond", r"\} (Value|Index|Assertion)Error"),
    ("Sizes that do not fit", "refuses", ANY, r"must (not be negative|be positive|be at least \d|be in \[)|out of range|negative size"),
    ("A dtype that a function's", "refuses", r"\w*dropout\w* \w+_loss \w+Loss softmax_with_cross_entropy conv\w+ householder_product ormqr polar scale gcd lcm ldexp median cauchy vector_norm logit pdist sinc i?stft geometric.\w+ take_along_axis tensordot cdist hypot inner isclose allclose __mod__ remainder cross isin histogram\w* \w+Cell scaled_dot_product_attention equal_all matmul stack fill_diagonal_tensor diagonal_scatter", "must (have .*dtype|be complex)"),
    ("A dtype that a function's", f"{RESULTS} stop_gradient", "deg2rad rad2deg (nan)?quantile logcumsumexp copysign mel_frequencies get_window take_along_axis softmax __truediv__ __(and|or|xor)__ assign", r"int\d|bool"),
    ("A number or a list where", "refuses", r"\w+_loss instance_norm vecdot cumulative_trapezoid geometric ones sparse.slice compat.m(in|ax) transpose nonzero compat.split fused_\w+ as_strided", r"ArgumentError|TypeError|out must be"),
    ("A tensor index out of range", "refuses", "__[gs]etitem__ index_put index_fill", "out of range"),
    ("`slice` with a bad axis", "refuses", "as_strided", ""),
    ("Negating a bool", "refuses", "__neg__ neg", "bool"),
    ("`tolist()`", "value", "tolist", "bfloat16"),
    ("`resize_`", "refuses", "resize", "need no gradient"),
    ("`argmax`, `argmin`", "value", "argm(ax|in)", "nonfinite"),
    ("`mean` of no integers", "refuses", "mean", "no elements"),
    ("`instance_norm`'s", f"refuses {RESULTS}", "instance_norm", r"C'|use_input_stats=False"),
    ("`dropout1d`", "refuses value alias view", "dropout(1d)?", "inplace"),
    # Tensors.
    ("A strided index", RESULTS, "__[gs]etitem__ [gs]etitem batch_norm as_strided narrow zeros ones full empty householder_product", "layout"),
    ("A slice's step", "shape", "getitem", "922337203685477580"),
    ("`scatter_nd_add`", "shape", "scatter_nd_add", ""),
    ("`out=`", "dtype shape value view", ANY, IN_OUT + r"|\{.*\bout\b.*\} out"),
    ("An in-place twin", "alias dtype gradient", "sinc copy cumsum softmax (floor_)?divide", r"_\("),
    ("An in-place twin", "value gradient", "scale", r"scale_\(.*act="),
    ("A call that changes nothing", "view", r"\w*dropout\w* rot90 compat.m(in|ax)", ""),
    ("`0-d // 2`", "shape view value", r"__\w+__ lerp flatten binary_cross_entropy_with_logits normalize ravel argm(ax|in) isin triplet\w+ Triplet\w+", "0-d"),
    ("A 0-d float64", "dtype", r"__\w+__ floor_divide add subtract multiply divide", r"64\[\]|floor_divide.*int"),
    ("`where` of a half", "dtype", "where", r"float16\[.*(0-d|\d\.\d|inf)|0-d"),
    ("A NumPy float32", "dtype value", r"__\w+__", r"np\.float32"),
    ("`@` of integers", "dtype", "__matmul__", r"int\d|bool"),
    ("Large int64", "value", "add subtract multiply inner matmul pad", r"int(32|64)"),
    ("An integer tensor compared", "value", r"\w*equal \w+_than __(lt|le|eq|ne)__", r"int\d|bool"),
    ("`round` of integers", "value", "round", r"int\d|inf \|"),
    ("`isclose`", "value", "isclose allclose", "nonfinite"),
    ("`var`, `std`", "dtype value", "var std", r"int\d"),
    ("`var` and `matrix_norm` of complex", "dtype", "var std (matrix_)?norm", "complex"),
    ("Equal values in", "value gradient", "topk kthvalue unique (nan)?median mode accuracy", r"layout|sorted=False|out\.1 |kink|ties|nonfinite"),
    ("`searchsorted`", "value", "searchsorted bucketize", "nonfinite"),
    ("`gammainc` and", "value", "gammaincc?", ""),
    ("`gammainc` near 0", "gradient", "gammaincc?", ""),
    ("`erfinv`", "value", "erfinv sinc", "nan|nonfinite"),
    ("`hypot`", "value", "hypot ldexp lcm", r"inf|nan|int\d"),
    ("`nanmedian` of integers", "dtype", "nanmedian", r"int\d"),
    ("Other results of an infinity or NaN", "value shape", ANY, r"nonfinite.*(\} .*(nan|inf|e\+38)|shape)|complex.*nan|(nms|lu|weight_quantize)\(.*nonfinite|1j.*nan"),
    # Linear algebra.
    ("`lstsq`", "value dtype shape", "lstsq", r"rcond=|out\.[123]"),
    ("`householder_product`", "value", "householder_product ormqr", r"\} input 0|complex"),
    ("`householder_product`", "value", "cholesky_inverse", "complex"),
    ("`svdvals`", "shape", "svdvals", ""),
    ("`matrix_exp`", "value", "matrix_exp", ""),
    ("Vectors that", "value gradient", r"eigh? pinv qr svd svdvals \w+_lowrank", r"size|rank|1="),
    ("`pinv` with", "gradient", "pinv", r"rcond="),
    # Gradients.
    ("Gradients that disagree with finite differences", "gradient", r"index_select index_fill put_along_axis scatter_\w+ unfold cholesky_solve lu_solve det eigh? pinv group_norm GroupNorm normalize rnnt_loss sigmoid_focal_loss mode sign MaxUnPool\dD max_unpool\dd binary_cross_entropy_with_logits BCEWithLogitsLoss index_put prod matrix_power Bernoulli as_strided softmax_with_cross_entropy triangular_solve acosh", RIGHT + r"|\) \| \(|bfloat16"),
    ("Gradients that disagree with finite differences", "gradient", "eigvalsh", r"\[\d+,\d+,\d+"),
    ("A gradient at a kink", "gradient", ANY, r"\(at a kink\)|\(not finite\)|nonfinite|nan.* \||inf.* \|"),
    ("Updates that a `scatter`", "gradient", "scatter", RIGHT),
    ("`lerp`'s", "gradient", "lerp nll_loss masked_fill label_smooth", RIGHT),
    ("`gaussian_nll_loss`'s", "gradient", "gaussian_nll_loss GaussianNLLLoss softmax_mask_fuse", r": -?0( -?0)* \|"),
    ("`diag_embed`", "gradient stop_gradient", "diag_embed fused_layer_norm matrix_exp eigvals lstsq histogram bincount vander Geometric fill_diagonal_tensor diagonal_scatter (nan)?quantile", rf"True \| False|{RIGHT}"),
    ("A result that is constant", "stop_gradient", r"slogdet frexp matrix_power BatchNorm(\dD)?", r"False \| True"),
    ("The `grad` of that table", "shape gradient value", "[eE]mbedding", "sparse=True"),
    ("`GroupNorm(weight_attr=False)`", "gradient value", r"GroupNorm SpectralNorm BatchNorm(\dD)?", "_attr=False|Spectral"),
    # Networks.
    ("Mean `cross_entropy`", RESULTS, "cross_entropy CrossEntropyLoss", r"^(?!.*(reduction='[sn]|soft_label=True))gradient .* 2 of|^value .* 1 of 1"),
    ("`cross_entropy` with `label_smoothing`", RESULTS, "cross_entropy CrossEntropyLoss", "label_smoothing"),
    ("`softmax`, `log_softmax`", "value gradient", r"(log_)?softmax \w*cross_entropy", r"-6[45]|e\+20|nonfinite"),
    ("A pooling window", "value", POOLS, r"e\+38|nan"),
    ("`ctc_loss` of a label", "value", "ctc_loss", "nonfinite"),
    ("`embedding` of -1", "value", "embedding", r"embedding\(.*\| 0( 0)*$"),
    ("Equal scores in", "value shape", "nms matrix_nms generate_proposals", "ties"),
    ("`multi_margin_loss`", "value gradient", "multi_margin_loss MultiMarginLoss", "margin=-"),
    ("`affine_grid`", "value", "affine_grid", "nan"),
    ("`vision.ops.nms`", "shape", "nms", "top_k|category_idxs"),
    ("A parameter outside", "value gradient", r"distribution.\w+ NoamDecay Adadelta logit GRU LSTM SimpleRNN SoftMarginLoss renorm adjust_hue hz_to_mel compute_fbank_matrix Rprop", r"negative|nonfinite|ties|uint8|=-\d|\b(sr|p|eps|rho|warmup_steps|total_count)="),
    ("`LSTM` with `proj_size`", "value gradient", "LSTM", "proj_size"),
    ("Mean `ctc_loss`", "value gradient", "ctc_loss CTCLoss", r"inf \|"),
    ("`max_unpool1d`", "accepts", r"max_unpool\dd", "output_size"),
    ("A NaN or an infinity given", "refuses", r"linalg.\w+", "holds a NaN"),
    ("`inner` of one", "shape", "inner", ""),
    ("`cosine_similarity`", "value shape gradient", "cosine_similarity CosineSimilarity", "rank|axis="),
    ("`sparse.transpose`", "shape value", "sparse.transpose", "-"),
    ("A value of another float", "dtype", r"distribution.\w+", "mixed|default|float64"),
    ("`ContinuousBernoulli`", "value gradient", "ContinuousBernoulli", "variance|entropy|kl|mean|cdf|lims="),
    ("`transforms.center_crop`", "shape", "center_crop", ""),
    ("A parameter outside", "value", "bucketize searchsorted", r"size|rank|negative|broadcast"),
    ("A parameter outside", "value", "pinv", "complex.*hermitian=True"),
    ("`interpolate` of integers", "value", r"interpolate [uU]psampl\w+", r"int8"),
    ("`transforms.normalize`", "dtype", "transforms.normalize", ":list|default"),
    ("`scaled_dot_product_attention` with", "value gradient", "scaled_dot_product_attention", r"(?=.*attn_mask=\w+\[).*is_causal=True"),
    ("`transforms.to_grayscale`", "value", "to_grayscale", r"\[1,"),
    ("Decibels", "value", "LogMelSpectrogram MFCC", r"\d of \d{3,}"),
    ("KL of two `Geometric`s", "value gradient", "Geometric", "'kl'"),
    ("`Momentum(rescale_grad=)`", "value", "Momentum", "rescale_grad"),
    ("`CosineAnnealingDecay`", "value", r"CosineAnnealing\w+ LinearLR", "last_epoch"),
]  # fmt: skip


def explanation(report):
    """The line that explains a disagreement, or None."""
    kind, name = re.match(r"(\w+) ([\w.]+)", report).groups()
    for line, kinds, names, pattern in KNOWN:
        is_named = re.fullmatch(rf"(.*\.)?({names.replace(' ', '|')})_?", name)
        if kind in kinds.split() and is_named and re.search(pattern, report):
            return line
    return None
