//! Our dtypes, as DLPack writes them.

use rushlight_ir::DType;

use crate::abi::DLDataType;

/// Each dtype with its `DLDataTypeCode`.
pub const DTYPES: [(DType, u8); 21] = [
    (DType::F32, 2),
    (DType::I64, 0),
    (DType::Bool, 6),
    (DType::I8, 0),
    (DType::I16, 0),
    (DType::I32, 0),
    (DType::U8, 1),
    (DType::U16, 1),
    (DType::U32, 1),
    (DType::U64, 1),
    (DType::F16, 2),
    (DType::F64, 2),
    (DType::BF16, 4),
    (DType::C32, 5),
    (DType::C64, 5),
    (DType::C128, 5),
    (DType::F8E4M3Fn, 10),
    (DType::F8E4M3Fnuz, 11),
    (DType::F8E5M2, 12),
    (DType::F8E5M2Fnuz, 13),
    (DType::F8E8M0Fnu, 14),
];

impl DLDataType {
    #[inline]
    pub fn of(dtype: DType) -> DLDataType {
        let (_, code) =
            DTYPES.iter().find(|(own, _)| *own == dtype).expect("every dtype is listed");
        DLDataType { code: *code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }

    pub fn dtype(self) -> Option<DType> {
        let matches = |&&(dtype, code): &&(DType, u8)| {
            (code, 8 * dtype.size(), 1) == (self.code, self.bits.into(), self.lanes)
        };
        DTYPES.iter().find(matches).map(|&(dtype, _)| dtype)
    }
}
