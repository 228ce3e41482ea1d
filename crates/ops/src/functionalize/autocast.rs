//! The casts that PyTorch leaves implicit inside an autocast region.
//!
//! Each device has its own lists of operators, and a region leaves other devices' tensors alone.
//! These lists join the CPU's and CUDA's, and the recorded result says whether a cast took place.

use rushlight_ir::DType;
use rushlight_schema::{Kind, Schema};

use crate::call::Arg;

/// Operators that may run in the region's dtype, themselves or through those that they call.
const NARROWED: &str = "_addmm_activation _convolution _native_multi_head_attention \
    _scaled_dot_product_flash_attention _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv \
    addr baddbmm bilinear bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d \
    conv_transpose2d conv_transpose3d convolution einsum gru gru_cell inner linalg_matmul \
    linalg_matrix_power linalg_multi_dot linalg_vecdot linear lstm lstm_cell matmul matrix_power \
    mkldnn_rnn_layer mm mv prelu rnn_relu rnn_relu_cell rnn_tanh rnn_tanh_cell \
    scaled_dot_product_attention tensordot";

/// Operators that may run in float32, always or when one operand has it. A name that ends in `*`
/// stands for all that start that way.
const WIDENED: &str = "_grid_sampler_2d_cpu_fallback _lu_with_info _upsample_* acos \
    adaptive_avg_pool3d adaptive_max_pool3d addcdiv addcmul asin atan2 avg_pool3d bilinear \
    binary_cross_entropy* cat cdist cholesky* cosh cosine_* cross cross_entropy_loss ctc_loss \
    cumprod cumsum dist dot erfinv exp expm1 fake_quantize_per_tensor_affine fft_* \
    fractional_max_pool* frobenius_norm geqrf grid_sampler* group_norm gru gru_cell \
    hinge_embedding_loss huber_loss index_copy index_put inverse istft kl_div l1_loss layer_norm \
    linalg_* log log10 log1p log2 log_softmax logsumexp lstm lstm_cell lu_solve margin_ranking_loss \
    max_pool3d max_unpool* mse_loss multi_margin_loss multilabel_margin_loss* nanquantile \
    native_layer_norm nll_loss* norm nuclear_norm orgqr ormqr pad pdist pinverse poisson_nll_loss \
    polar pow prod qr quantile reciprocal reflection_pad* renorm replication_pad* rms_norm rnn_* \
    rsqrt scatter_add sinh smooth_l1_loss soft_margin_loss softmax softplus stack stft sum svd tan \
    tensordot trace triangular_solve triplet_margin_loss upsample_* vdot view_as_complex";

/// The dtype to which an operator's operands were cast, given that of its first result.
pub fn operand_dtype(schema: &Schema, result: DType) -> Option<DType> {
    let name = schema.qualified_name().strip_prefix("aten::")?;
    let (names, dtype) = match result.real() {
        narrow @ (DType::F16 | DType::BF16) => (NARROWED, narrow),
        DType::F32 => (WIDENED, DType::F32),
        _ if name == "linalg_matrix_rank" => (WIDENED, DType::F32),
        _ => return None,
    };
    let matches =
        |own: &str| own.strip_suffix('*').map_or(own == name, |start| name.starts_with(start));
    (schema.kind() == Kind::Functional && names.split_whitespace().any(matches)).then_some(dtype)
}

/// Casts the floating-point tensors in an argument, except those of float64.
pub fn cast(argument: &mut Arg<'_>, dtype: DType) {
    match argument {
        Arg::Tensor(tensor) if tensor.dtype().is_float() && tensor.dtype() != DType::F64 => {
            *tensor = tensor.cast(dtype);
        }
        Arg::List(items) => items.iter_mut().for_each(|item| cast(item, dtype)),
        _ => {}
    }
}
