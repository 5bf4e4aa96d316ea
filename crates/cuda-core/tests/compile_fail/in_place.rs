use cuda_core::arguments::{InPlace, Nullable};
use cuda_core::{Buffer, Kernel, LaunchConfig, Stream};

fn it_borrows_mutably(stream: &Stream, mut x: Buffer<u8>) {
    let both = InPlace::new(&mut x);
    let _ = stream.download(&x);
    let _ = stream.lend((both,), |_| ());
}

fn it_stays_on_its_thread(both: InPlace<'static, u8>) {
    std::thread::spawn(move || format!("{both:?}"));
}

fn it_is_no_view(stream: &Stream, both: InPlace<'_, u8>, mut x: Buffer<u8>) {
    let _ = stream.copy(both, &mut x);
}

fn a_nullable_borrow_is_not_written(stream: &Stream, kernel: &Kernel<fn(*mut u8)>, x: &Buffer<u8>) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), (Nullable(Some(x)),)) };
}

fn main() {}
