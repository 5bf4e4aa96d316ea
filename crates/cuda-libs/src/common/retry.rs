//! Keeping `ext::set_up` from repeating work that reads what it overwrites.

use cuda_core::{Error, Result};

/// Wraps work for `ext::set_up` or `first_use::run`, which run it again if it lacks memory.
///
/// Work that `reads_output` may have changed a part of it by then, so a second run would succeed with
/// a wrong result. It gives its first failure again instead.
#[inline]
pub(crate) fn unless<R>(
    reads_output: bool,
    mut work: impl FnMut() -> Result<R>,
) -> impl FnMut() -> Result<R> {
    let mut failure: Option<Error> = None;
    move || match &failure {
        Some(error) => Err(error.clone()),
        None => work().inspect_err(|error| failure = reads_output.then(|| error.clone())),
    }
}

#[cfg(test)]
mod tests {
    use cuda_core::ErrorKind;

    use super::*;

    #[test]
    fn only_work_that_does_not_read_its_output_is_run_after_a_failure() {
        for (reads_output, second) in [(false, Ok(2)), (true, Err(ErrorKind::OutOfMemory))] {
            let mut runs = 0;
            let mut work = unless(reads_output, || {
                runs += 1;
                if runs == 1 { Err(Error::new(ErrorKind::OutOfMemory, "full")) } else { Ok(runs) }
            });
            let outcomes = [work(), work()].map(|outcome| outcome.map_err(|error| error.kind()));
            assert_eq!(outcomes, [Err(ErrorKind::OutOfMemory), second]);
        }
    }
}
