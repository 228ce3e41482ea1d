//! The tuned CPU backend.
pub struct CpuBackend;
impl CpuBackend {
    pub fn from_environment(_: usize, _: bool) -> Result<rushlight_reference::Reference, String> {
        Ok(rushlight_reference::Reference)
    }
}
pub fn register(_: &mut rushlight_backend::Registry) {}
