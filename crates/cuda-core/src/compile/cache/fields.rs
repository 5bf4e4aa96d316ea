//! A list of byte strings, as the cache stores it.

/// Each field is its length, as 8 little-endian bytes, and then its bytes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(Vec<u8>);

impl Fields {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub(crate) fn push(&mut self, field: impl AsRef<[u8]>) {
        self.0.extend(field.as_ref().len().to_le_bytes());
        self.0.extend_from_slice(field.as_ref());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (len, after) = rest.split_first_chunk()?;
            let field;
            (field, rest) = after.split_at_checked(usize::from_le_bytes(*len))?;
            Some(field)
        })
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}
