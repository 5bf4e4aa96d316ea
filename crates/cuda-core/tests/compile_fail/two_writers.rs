use cuda_core::{ArgList, Buffer, CopyOptions, Kernel, LaunchConfig, Stream, ViewMut};

fn threads(stream: &Stream, x: &mut Buffer<u8>) {
    std::thread::scope(|scope| {
        scope.spawn(|| stream.fill(x.view_mut(), 0));
        scope.spawn(|| stream.download(x.view()));
    });
}

fn arguments(stream: &Stream, kernel: &Kernel, mut x: Buffer<u8>) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), (&x, &mut x)) };
}

fn batch(stream: &Stream, mut x: Buffer<u8>) {
    let _ = stream.copy_batch([(&[1], &mut x), (&[2], &mut x)], &CopyOptions::new());
}

fn while_lent(stream: &Stream, mut x: Buffer<u8>) {
    let _ = stream.lend((&mut x,), |_| stream.download(&x));
}

fn after_a_split(stream: &Stream, whole: ViewMut<u8>) {
    let _halves = whole.split_at(1);
    let _ = stream.fill(whole, 0);
}

fn shared_list(stream: &Stream, kernel: &Kernel, list: &ArgList) {
    let _ = unsafe { stream.launch(kernel, LaunchConfig::for_len(1), &mut *list) };
}

fn main() {}
