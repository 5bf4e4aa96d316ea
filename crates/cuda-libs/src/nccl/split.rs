//! Dividing a communicator's ranks among new communicators.
//!
//! A child of `ncclCommSplit` would either share its parent's abort flag or be made by a call that
//! nothing can interrupt. So the ranks exchange new ids over the parent, and meet as they first did.

use bytemuck::Pod;
use cuda_core::{Result, Stream};

use super::{Communicator, Config, UniqueId};

impl Communicator {
    /// Makes a communicator of the ranks that pass the same `color`, numbered in the order of their
    /// `key`s and then of their ranks here. A rank that passes no color gets none.
    ///
    /// Every rank must call this, and it waits for them and for the communicator's earlier work. The
    /// new one has the same timeout and [`Config`], and fails and is dropped by itself.
    #[doc(alias = "ncclCommSplit")]
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let stream = self.device().stream()?;
        let own_color = color.map_or(-1, i64::from);
        let choices = self.exchange(&stream, [own_color, i64::from(key)])?;
        let mut members =
            Vec::from_iter((0..self.rank_count()).filter(|it| choices[*it][0] == own_color));
        members.sort_by_key(|member| choices[*member][1]);
        let rank = members.iter().position(|member| *member == self.rank());
        let rank = rank.filter(|_| color.is_some());

        // A leader that has no id must still take part, and its members then refuse the zeros.
        let own_id = (rank == Some(0)).then(UniqueId::new).transpose();
        let bytes = own_id.iter().flatten().next().map_or([0; UniqueId::BYTES], UniqueId::to_bytes);
        let ids = self.exchange(&stream, bytes)?;
        own_id?;
        let Some(rank) = rank else { return Ok(None) };
        let id = UniqueId::from_bytes(&ids[members[0]])?;
        let config =
            Config { timeout: self.health.timeout(), uses_scratch: self.scratch.is_some() };
        Self::new(self.device(), &id, rank, members.len(), &config).map(Some)
    }

    /// Every rank's value, on the host.
    fn exchange<T: Pod>(&self, stream: &Stream, own: T) -> Result<Vec<T>> {
        let mut all = stream.upload(&vec![own; self.rank_count()])?;
        self.all_gather_in_place(stream, &mut all)?;
        stream.download(&all)
    }
}
