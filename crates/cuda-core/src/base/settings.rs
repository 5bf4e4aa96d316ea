//! Limits that the environment or the program can set.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::base::error::{Error, Result};

/// A number that starts as an environment variable's value, and that a call can replace.
pub(crate) struct Setting {
    variable: &'static str,
    from_environment: OnceLock<Result<Option<usize>>>,
    chosen: AtomicUsize,
}

const UNSET: usize = usize::MAX;

impl Setting {
    pub(crate) const fn new(variable: &'static str) -> Self {
        Self { variable, from_environment: OnceLock::new(), chosen: AtomicUsize::new(UNSET) }
    }

    pub(crate) fn set(&self, value: usize) {
        self.chosen.store(value.min(UNSET - 1), Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> Result<Option<usize>> {
        match self.chosen.load(Ordering::Relaxed) {
            UNSET => self.from_environment.get_or_init(|| self.read()).clone(),
            chosen => Ok(Some(chosen)),
        }
    }

    fn read(&self) -> Result<Option<usize>> {
        let value = std::env::var_os(self.variable).unwrap_or_default();
        let parsed = match value.to_string_lossy().trim() {
            "" => return Ok(None),
            text => text.parse(),
        };
        parsed.map(Some).map_err(|_| {
            Error::invalid(format!("{} is {value:?}", self.variable))
                .with_advice("set it to a whole number, with no unit, or unset it")
        })
    }
}
