//! A diagnosis as JSON, for programs. docs/troubleshooting.md describes the fields.

use json_writer::{JSONObjectWriter, JSONWriter, PrettyJSONWriter};

use super::{DeviceReport, Diagnosis, LibraryReport};
use crate::device::Obstacle;

impl Diagnosis {
    /// The diagnosis as JSON. Later releases may add fields, but change none.
    pub fn to_json(&self) -> String {
        let mut json = String::new();
        let mut pretty = PrettyJSONWriter::new(&mut json);
        let mut root = JSONObjectWriter::new(&mut pretty);
        root.value("works", self.problem().is_none());
        root.value("problem", self.problem().map(ToString::to_string).as_ref());

        let mut libraries = root.array("libraries");
        for LibraryReport { library, loaded: outcome, trial } in &self.libraries {
            let mut entry = libraries.object();
            let loaded = outcome.as_ref().ok();
            entry.value("name", &library.to_string());
            entry.value(
                "version",
                loaded.and_then(|loaded| Some(loaded.version()?.to_string())).as_ref(),
            );
            entry.value("path", loaded.map(|loaded| loaded.path().to_string_lossy()).as_ref());
            entry.value("works", trial.as_ref().map(Result::is_ok));
            let problem = outcome.as_ref().err().or_else(|| trial.as_ref()?.as_ref().err());
            entry.value("problem", problem.map(ToString::to_string).as_ref());
        }
        libraries.end();

        let mut devices = root.array("devices");
        self.devices.iter().for_each(|report| write_device(devices.object(), report));
        devices.end();
        root.end();
        json
    }
}

fn write_device(mut entry: JSONObjectWriter<'_, impl JSONWriter>, report: &DeviceReport) {
    let DeviceReport { device, name, uuid, pci_bus_id, memory, abilities } = report;
    entry.value("ordinal", device.ordinal() as u64);
    entry.value("name", name);
    entry.value("arch", &device.arch().to_string());
    entry.value("uuid", &uuid.to_string());
    entry.value("pci_bus_id", pci_bus_id);
    entry.value("memory_bytes", *memory as u64);
    let mut all = entry.object("abilities");
    for (ability, answer) in abilities {
        let mut entry = all.object(&format!("{ability:?}"));
        entry.value("description", ability.description());
        entry.value("available", answer.is_ok());
        entry.value(
            "obstacle",
            answer.err().map(|obstacle| match obstacle {
                Obstacle::Feature { .. } => "feature",
                Obstacle::Driver { .. } => "driver",
                Obstacle::Library { .. } => "library",
                Obstacle::Device => "device",
            }),
        );
        entry.value("reason", answer.err().map(|obstacle| obstacle.to_string()).as_ref());
    }
}
