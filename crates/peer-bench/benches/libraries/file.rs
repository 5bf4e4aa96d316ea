//! Reading a file that is in the page cache, and writing one, by each route and through a `Vec`.

use std::io::Read;

use cuda_core::Device;
use cuda_libs::file::{self, File, Route};
use peer_bench::{Contender, play, timed};

pub fn run() {
    for (bytes, count) in [(64 << 10, 50), (4 << 20, 10), (512 << 20, 1)] {
        for is_read in [true, false] {
            let name =
                format!("file {} of {} KiB", if is_read { "read" } else { "write" }, bytes >> 10);
            play(&name, 5, || contenders(is_read, bytes, count));
        }
    }
}

fn contenders(is_read: bool, bytes: usize, count: u32) -> Vec<Contender<'static>> {
    let stream = Device::new(0).unwrap().stream().unwrap();
    let contender = |name, route: Option<Route>| {
        let (stream, mut host) = (stream.clone(), vec![1_u8; bytes]);
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, &host).unwrap();
        let mut buffer = stream.upload(&host).unwrap();
        let file = File::open_to_update(&path).unwrap().with_route(route.unwrap_or(Route::Staged));
        if route == Some(Route::CuFile) && !file.uses_cufile(stream.device()) {
            println!("SKIPPED cuFile, which does not take {}", path.display());
            return None;
        }
        let mut transfer = move || {
            let plain = || std::fs::File::options().read(true).write(true).open(&path).unwrap();
            match (route, is_read) {
                (Some(_), true) => file::read(&stream, &file, 0, &mut buffer).unwrap(),
                (Some(_), false) => file::write(&stream, &buffer, &file, 0).unwrap(),
                (None, true) => {
                    plain().read_exact(&mut host).unwrap();
                    stream.upload_into(&host, &mut buffer).unwrap();
                }
                (None, false) => {
                    stream.download_into(&buffer, &mut host).unwrap();
                    std::io::Write::write_all(&mut plain(), &host).unwrap();
                }
            }
            stream.synchronize().unwrap();
        };
        Some::<Contender<'static>>((name, Box::new(move || timed(count, &mut transfer))))
    };
    let routes =
        [("through a Vec", None), ("staged", Some(Route::Staged)), ("cuFile", Some(Route::CuFile))];
    routes.into_iter().filter_map(|(name, route)| contender(name, route)).collect()
}
