//! cuBLASLt, which multiplies matrices.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{from_ref, null_mut};

use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue, cublasLtHandle_t,
    cublasLtMatmulAlgo_t as Algorithm, cublasLtMatmulDesc_t as Operation,
    cublasLtMatmulDescAttributes_t as OperationKey, cublasLtMatmulHeuristicResult_t as Suggestion,
    cublasLtMatmulPreference_t as Preference,
    cublasLtMatmulPreferenceAttributes_t as PreferenceKey, cublasLtMatrixLayout_t as Layout,
    cublasLtMatrixLayoutAttribute_t as LayoutKey, cublasLtReductionScheme_t as Reduction,
    cublasStatus_t as Status, cudaDataType_t as DataType, cudaStream_t,
};
use rushlight_ir::DType;

use super::driver::{Current, Handle, Stream};
use super::{functions, search, text};

/// What the library asks of a workspace, and the most that helps a matrix.
pub const ALIGNMENT: usize = 256;

functions! {
    Functions, sys,
    cublasLtCreate(*mut cublasLtHandle_t) -> u32;
    cublasLtMatmulDescCreate(*mut Operation, Compute, DataType) -> u32;
    cublasLtMatmulDescSetAttribute(Operation, OperationKey, *const c_void, usize) -> u32;
    cublasLtMatmulDescDestroy(Operation) -> u32;
    cublasLtMatrixLayoutCreate(*mut Layout, DataType, u64, u64, i64) -> u32;
    cublasLtMatrixLayoutSetAttribute(Layout, LayoutKey, *const c_void, usize) -> u32;
    cublasLtMatrixLayoutDestroy(Layout) -> u32;
    cublasLtMatmulPreferenceCreate(*mut Preference) -> u32;
    cublasLtMatmulPreferenceSetAttribute(Preference, PreferenceKey, *const c_void, usize) -> u32;
    cublasLtMatmulPreferenceDestroy(Preference) -> u32;
    cublasLtMatmulAlgoGetHeuristic(
        cublasLtHandle_t, Operation, Layout, Layout, Layout, Layout, Preference, c_int,
        *mut Suggestion, *mut c_int
    ) -> u32;
    cublasLtMatmul(
        cublasLtHandle_t, Operation, *const c_void, *const c_void, Layout, *const c_void, Layout,
        *const c_void, *const c_void, Layout, *mut c_void, Layout, *const Algorithm, *mut c_void,
        usize, cudaStream_t
    ) -> u32;
}

/// A batch of matrices whose rows, or whose columns, are runs of neighbouring elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub address: usize,
    pub dtype: DType,
    pub is_row_major: bool,
    /// The elements from one run to the next.
    pub pitch: usize,
    pub batch_stride: usize,
}

/// `result = left × right + residual + bias`. No size is 0, and the last three are row-major.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub left: Matrix,
    pub right: Matrix,
    pub result: Matrix,
    pub residual: Option<Matrix>,
    pub bias: Option<usize>,
    pub tf32: bool,
    pub workspace: Range<usize>,
}

pub struct Blas {
    functions: Functions,
    describe: unsafe extern "C" fn(u32) -> *const c_char,
    handle: Handle<cublasLtHandle_t>,
}

/// The library's description of a product. Its matrices are column-major, so it is given the
/// transposed problem: `right` comes first.
struct Described<'b> {
    blas: &'b Blas,
    operation: Operation,
    layouts: [Layout; 4],
    preference: Preference,
}

/// Sets an attribute to a value of the type that the header gives it.
macro_rules! set {
    ($blas:expr, $function:ident($target:expr, $key:expr, $value:expr)) => {{
        let value = $value;
        let bytes = from_ref(&value).cast();
        $blas.outcome(($blas.functions.$function)($target, $key, bytes, size_of_val(&value)))
    }};
}

impl Blas {
    /// `majors` are the releases of CUDA that will do, the best first.
    pub fn load(majors: &[u32], _: &Current) -> Result<Blas, String> {
        let names = Vec::from_iter(majors.iter().map(|major| format!("libcublasLt.so.{major}")));
        let (library, _) = search::open(&names, "cublas").map_err(|cause| {
            let package = if majors.contains(&13) { "" } else { "-cu12" };
            format!(
                "cuBLASLt was not found: install the CUDA toolkit, or \
                 `pip install nvidia-cublas{package}` ({cause})"
            )
        })?;
        // SAFETY: that is its type, with the status as a number.
        let describe = unsafe { super::function(library, "cuBLASLt", "cublasLtGetStatusString") }?;
        let functions = Functions::of(library, "cuBLASLt")?;
        let mut own = Blas { functions, describe, handle: Handle(null_mut()) };
        // SAFETY: the pointer has room for a handle, which belongs to the current context.
        let status = unsafe { (own.functions.cublasLtCreate)(&mut own.handle.0) };
        own.outcome(status).map(|()| own)
    }

    fn outcome(&self, status: u32) -> Result<(), String> {
        match status {
            0 => Ok(()),
            // SAFETY: it gives static text for any status.
            _ => Err(format!("cuBLASLt failed: {}", unsafe { text((self.describe)(status)) })),
        }
    }

    /// Only the alignment of the addresses matters.
    pub fn supports(&self, product: &Product, _: &Current) -> bool {
        Described::new(self, product).and_then(|own| own.algorithm()).is_ok_and(|own| own.is_some())
    }

    /// # Safety
    ///
    /// The stream must be alive, and the matrices must stay allocated until it has been waited for.
    pub unsafe fn multiply(
        &self,
        product: &Product,
        stream: Stream,
        _: &Current,
    ) -> Result<(), String> {
        let described = Described::new(self, product)?;
        let algorithm = described.algorithm()?.ok_or_else(|| {
            let Product { batch, rows, depth, columns, left, .. } = product;
            let dtype = left.dtype;
            format!(
                "cuBLASLt cannot multiply {dtype}[{batch}, {rows}, {depth}] by {columns} columns"
            )
        })?;
        let doubles = [1.0, f64::from(u8::from(product.residual.is_some()))];
        let singles = doubles.map(|factor| factor as f32);
        let factor = |index: usize| match product.left.dtype {
            DType::F64 => from_ref(&doubles[index]).cast::<c_void>(),
            _ => from_ref(&singles[index]).cast(),
        };
        let [a, b, c, d] = product.matrices().map(|matrix| matrix.address as *mut c_void);
        let [a_layout, b_layout, c_layout, d_layout] = described.layouts;
        // SAFETY: the caller vouches for the device's memory, and the rest is read during the call.
        self.outcome(unsafe {
            (self.functions.cublasLtMatmul)(
                self.handle.0,
                described.operation,
                factor(0),
                a,
                a_layout,
                b,
                b_layout,
                factor(1),
                c,
                c_layout,
                d,
                d_layout,
                &algorithm,
                product.workspace.start as *mut c_void,
                product.workspace.len(),
                stream.0.cast(),
            )
        })
    }
}

impl Product {
    /// The library's A, B, C and D.
    fn matrices(&self) -> [Matrix; 4] {
        [self.right, self.left, self.residual.unwrap_or(self.result), self.result]
    }
}

impl Matrix {
    /// In bytes, of every run.
    fn alignment(&self, batch: usize) -> u32 {
        let steps = self.pitch | if batch > 1 { self.batch_stride } else { 0 };
        1 << (self.address | (steps * self.dtype.size()) | ALIGNMENT).trailing_zeros()
    }
}

impl<'b> Described<'b> {
    fn new(blas: &'b Blas, product: &Product) -> Result<Described<'b>, String> {
        use {LayoutKey::*, OperationKey::*, PreferenceKey::*};
        let &Product { batch, rows, depth, columns, .. } = product;
        let count = i32::try_from(batch).map_err(|_| format!("{batch} matrices are too many"))?;
        let (compute, scale) = match product.left.dtype {
            DType::F64 => (Compute::CUBLAS_COMPUTE_64F, DataType::CUDA_R_64F),
            DType::F32 if product.tf32 => {
                (Compute::CUBLAS_COMPUTE_32F_FAST_TF32, DataType::CUDA_R_32F)
            }
            _ => (Compute::CUBLAS_COMPUTE_32F, DataType::CUDA_R_32F),
        };
        let (functions, null) = (&blas.functions, null_mut());
        let mut own =
            Described { blas, operation: null_mut(), layouts: [null; 4], preference: null_mut() };
        let sizes = [[depth, columns], [rows, depth], [rows, columns], [rows, columns]];
        let alignments = [
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        ];
        // SAFETY: each descriptor is made before it is used, and each value has its attribute's type.
        unsafe {
            blas.outcome((functions.cublasLtMatmulDescCreate)(&mut own.operation, compute, scale))?;
            blas.outcome((functions.cublasLtMatmulPreferenceCreate)(&mut own.preference))?;
            let (operation, preference) = (own.operation, own.preference);
            for (key, matrix) in [
                (CUBLASLT_MATMUL_DESC_TRANSA, product.right),
                (CUBLASLT_MATMUL_DESC_TRANSB, product.left),
            ] {
                // `CUBLAS_OP_N` is 0, and `CUBLAS_OP_T` is 1.
                let transposes = i32::from(!matrix.is_row_major);
                set!(blas, cublasLtMatmulDescSetAttribute(operation, key, transposes))?;
            }
            if let Some(bias) = product.bias {
                let (key, kind) = (CUBLASLT_MATMUL_DESC_EPILOGUE, Epilogue::CUBLASLT_EPILOGUE_BIAS);
                set!(blas, cublasLtMatmulDescSetAttribute(operation, key, kind as u32))?;
                let key = CUBLASLT_MATMUL_DESC_BIAS_POINTER;
                set!(blas, cublasLtMatmulDescSetAttribute(operation, key, bias))?;
            }
            let (key, bytes) = (CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, product.workspace.len());
            set!(blas, cublasLtMatmulPreferenceSetAttribute(preference, key, bytes as u64))?;
            // The other schemes round partial sums to the result's dtype.
            let scheme = Reduction::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
            let key = CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK;
            set!(blas, cublasLtMatmulPreferenceSetAttribute(preference, key, scheme))?;

            for (index, matrix) in product.matrices().into_iter().enumerate() {
                let [height, width] = sizes[index].map(|size| size as u64);
                let (run, runs) =
                    if matrix.is_row_major { (width, height) } else { (height, width) };
                let (layout, kind) = (&mut own.layouts[index], data_type(matrix.dtype));
                let pitch = matrix.pitch as i64;
                blas.outcome((functions.cublasLtMatrixLayoutCreate)(
                    layout, kind, run, runs, pitch,
                ))?;
                if batch > 1 {
                    let key = CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
                    set!(blas, cublasLtMatrixLayoutSetAttribute(*layout, key, count))?;
                    let (key, stride) =
                        (CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
                    set!(blas, cublasLtMatrixLayoutSetAttribute(*layout, key, stride as i64))?;
                }
                let (key, bytes) = (alignments[index], matrix.alignment(batch));
                set!(blas, cublasLtMatmulPreferenceSetAttribute(preference, key, bytes))?;
            }
        }
        Ok(own)
    }

    /// The library caches its own answers.
    fn algorithm(&self) -> Result<Option<Algorithm>, String> {
        let (mut best, mut count) = (MaybeUninit::<Suggestion>::zeroed(), 0);
        let (blas, [a, b, c, d]) = (self.blas, self.layouts);
        // SAFETY: the descriptors are alive, and there is room for the one suggestion.
        let status = unsafe {
            let (suggest, best) =
                (blas.functions.cublasLtMatmulAlgoGetHeuristic, best.as_mut_ptr());
            suggest(blas.handle.0, self.operation, a, b, c, d, self.preference, 1, best, &mut count)
        };
        if status == Status::CUBLAS_STATUS_NOT_SUPPORTED as u32 {
            return Ok(None);
        }
        blas.outcome(status)?;
        let best = best.as_ptr();
        // SAFETY: every byte has a value, and the state is read as a number.
        let (state, algorithm) =
            unsafe { (*(&raw const (*best).state).cast::<u32>(), (*best).algo) };
        Ok((count > 0 && state == 0).then_some(algorithm))
    }
}

impl Drop for Described<'_> {
    fn drop(&mut self) {
        let functions = &self.blas.functions;
        // SAFETY: each descriptor that is not null was made for this value alone.
        unsafe {
            for layout in self.layouts.into_iter().filter(|layout| !layout.is_null()) {
                (functions.cublasLtMatrixLayoutDestroy)(layout);
            }
            if !self.preference.is_null() {
                (functions.cublasLtMatmulPreferenceDestroy)(self.preference);
            }
            if !self.operation.is_null() {
                (functions.cublasLtMatmulDescDestroy)(self.operation);
            }
        }
    }
}

fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::F16 => DataType::CUDA_R_16F,
        DType::BF16 => DataType::CUDA_R_16BF,
        DType::F32 => DataType::CUDA_R_32F,
        DType::F64 => DataType::CUDA_R_64F,
        _ => unreachable!("only products of floats go to the library"),
    }
}
