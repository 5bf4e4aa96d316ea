//! A diagnosis as text, for people.

use std::fmt;

use cuda_loader::{Library, Reason};

use super::{DeviceReport, Diagnosis, LibraryReport};

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Libraries")?;
        for LibraryReport { library, loaded, trial } in &self.libraries {
            // If a missing library is what breaks CUDA, the last line lists the places tried.
            let found = loaded.as_ref().map_or_else(|_| absence(library), ToString::to_string);
            match trial {
                None => writeln!(f, "  {library}: {found}")?,
                Some(Ok(())) => writeln!(f, "  {library}: {found}; it works")?,
                Some(Err(error)) => writeln!(f, "  {library}: {found}; it does not work: {error}")?,
            }
        }
        for DeviceReport { device, name, uuid, pci_bus_id, memory, abilities } in &self.devices {
            writeln!(
                f,
                "\nDevice {}: {name}, {}, {} MiB",
                device.ordinal(),
                device.arch(),
                memory >> 20
            )?;
            writeln!(f, "  UUID {uuid}, PCI {pci_bus_id}")?;
            for (ability, answer) in abilities {
                match answer {
                    Ok(()) => writeln!(f, "  yes  {ability:?}")?,
                    Err(obstacle) => writeln!(f, "  no   {ability:?}: {obstacle}")?,
                }
            }
        }
        match self.problem() {
            None => write!(
                f,
                "\nCUDA works: a kernel compiled, ran on device 0 and gave the right result."
            ),
            Some(problem) => write!(f, "\nCUDA does not work: {problem}"),
        }
    }
}

/// What is said of a library that did not load: the copy that came nearest, if there is one.
fn absence(library: &'static Library) -> String {
    let Err(cuda_loader::Error::NotFound { attempts, .. }) = library.load() else {
        return "not found".to_owned();
    };
    let is_near =
        |reason: &Reason| matches!(reason, Reason::OtherBuildOpen(_) | Reason::LacksSibling(_));
    let near = attempts.iter().find(|attempt| is_near(attempt.reason()));
    near.map_or("not found".to_owned(), |attempt| format!("not opened: {attempt}"))
}
