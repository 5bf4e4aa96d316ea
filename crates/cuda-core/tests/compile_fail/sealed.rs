struct Mine;

impl cuda_core::HostAccessible for Mine {}
impl cuda_core::Args<'_> for Mine {}
impl cuda_core::Arg<'_> for Mine {}
impl cuda_core::Signature for Mine {}

fn main() {}
