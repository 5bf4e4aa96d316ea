//! The entries of a unit's DWARF debug information, as a tree in memory.

use std::collections::BTreeMap;

use gimli::{AttributeValue, DwAte, DwTag, EndianSlice, LittleEndian, Operation};

use super::sections;
use crate::{Error, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// An entry's offset in `.debug_info`.
pub(super) type Id = usize;

pub(super) struct DebugInfo {
    entries: BTreeMap<Id, Entry>,
}

pub(super) struct Entry {
    pub(super) id: Id,
    pub(super) tag: DwTag,
    /// Some compilers give a type's or an enumerator's name mangled.
    pub(super) name: String,
    pub(super) symbol: Option<String>,
    /// `None` stands for `void`.
    pub(super) of: Option<Id>,
    /// The abstract entry, for a function that was inlined too, or for its parameter.
    origin: Option<Id>,
    pub(super) size: u64,
    pub(super) encoding: Option<DwAte>,
    /// A member's offset. A static member or a virtual base has none.
    pub(super) offset: Option<u64>,
    pub(super) is_bit_field: bool,
    /// An enumerator's value, or the length of one dimension of an array.
    pub(super) value: i128,
    children: Vec<Id>,
}

impl DebugInfo {
    pub(super) fn of_ptx(ptx: &str) -> Result<Self> {
        Self::read(ptx).map_err(|error| {
            Error::new(format!("its debug information is not understood: {error}"))
        })
    }

    fn read(ptx: &str) -> gimli::Result<Self> {
        let sections = sections::assemble(ptx);
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes = sections.get(id.name()).map_or(&[][..], Vec::as_slice);
            gimli::Result::Ok(Reader::new(bytes, LittleEndian))
        })?;
        let (mut entries, mut headers) = (BTreeMap::<Id, Entry>::new(), dwarf.units());
        // `Dwarf::unit` would want the table of lines, which only ptxas writes.
        while let Some(header) = headers.next()? {
            let abbreviations = dwarf.abbreviations(&header)?;
            let (mut raw, mut parents) = (header.entries_raw(&abbreviations, None)?, Vec::new());
            let start = header.offset().0;
            while !raw.is_empty() {
                let id = start + raw.next_offset().0;
                let Some(abbreviation) = raw.read_abbreviation()? else {
                    parents.pop();
                    continue;
                };
                let mut entry = Entry::new(id, abbreviation.tag());
                for specification in abbreviation.attributes() {
                    let attribute = raw.read_attribute(*specification)?;
                    entry.note(&attribute, &dwarf, &header);
                }
                if let Some(parent) = parents.last().and_then(|parent| entries.get_mut(parent)) {
                    parent.children.push(id);
                }
                parents.extend(abbreviation.has_children().then_some(id));
                entries.insert(id, entry);
            }
        }
        Ok(Self { entries })
    }

    pub(super) fn get(&self, id: Option<Id>) -> Option<&Entry> {
        self.entries.get(&id?)
    }

    pub(super) fn children<'a>(
        &'a self,
        entry: &'a Entry,
        tag: DwTag,
    ) -> impl Iterator<Item = &'a Entry> {
        let children = entry.children.iter().filter_map(|id| self.entries.get(id));
        children
            .filter(move |child| child.tag == tag)
            .map(|child| self.get(child.origin).unwrap_or(child))
    }

    /// Each function, with its symbol.
    pub(super) fn functions(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let functions = self.entries.values().filter(|entry| entry.tag == gimli::DW_TAG_subprogram);
        functions.filter_map(|entry| Some((entry.symbol.as_deref()?, entry)))
    }

    /// The type under any typedefs and qualifiers, and then those, outermost first.
    pub(super) fn peel(&self, id: Option<Id>) -> (Option<&Entry>, Vec<&Entry>) {
        let (mut entry, mut layers) = (self.get(id), Vec::new());
        let transparent = [
            gimli::DW_TAG_typedef,
            gimli::DW_TAG_const_type,
            gimli::DW_TAG_volatile_type,
            gimli::DW_TAG_restrict_type,
        ];
        while let Some(layer) = entry.filter(|entry| transparent.contains(&entry.tag)) {
            layers.push(layer);
            entry = self.get(layer.of);
        }
        (entry, layers)
    }
}

impl Entry {
    fn new(id: Id, tag: DwTag) -> Self {
        Self {
            id,
            tag,
            name: String::new(),
            symbol: None,
            of: None,
            origin: None,
            size: 0,
            encoding: None,
            offset: None,
            is_bit_field: false,
            value: 0,
            children: Vec::new(),
        }
    }

    fn note<'a>(
        &mut self,
        attribute: &gimli::Attribute<Reader<'a>>,
        dwarf: &gimli::Dwarf<Reader<'a>>,
        header: &gimli::UnitHeader<Reader<'a>>,
    ) {
        let text =
            || Some(attribute.string_value(&dwarf.debug_str)?.to_string_lossy().into_owned());
        let reference = || match attribute.value() {
            AttributeValue::UnitRef(offset) => Some(header.offset().0 + offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        let unsigned = attribute.udata_value();
        let number =
            || unsigned.map(i128::from).or(attribute.sdata_value().map(i128::from)).unwrap_or(0);
        match attribute.name() {
            gimli::DW_AT_name => self.name = text().unwrap_or_default(),
            gimli::DW_AT_MIPS_linkage_name | gimli::DW_AT_linkage_name => self.symbol = text(),
            gimli::DW_AT_type => self.of = reference(),
            gimli::DW_AT_abstract_origin => self.origin = reference(),
            gimli::DW_AT_byte_size => self.size = unsigned.unwrap_or(0),
            gimli::DW_AT_encoding => self.encoding = attribute.u8_value().map(DwAte),
            gimli::DW_AT_bit_size => self.is_bit_field = true,
            gimli::DW_AT_const_value | gimli::DW_AT_count => self.value = number(),
            gimli::DW_AT_upper_bound => self.value = number() + 1,
            gimli::DW_AT_data_member_location => {
                self.offset = unsigned.or_else(|| {
                    match attribute.exprloc_value()?.operations(header.encoding()).next().ok()?? {
                        Operation::PlusConstant { value } => Some(value),
                        _ => None,
                    }
                });
            }
            _ => {}
        }
    }

    pub(super) fn is_pointer(&self) -> bool {
        self.tag == gimli::DW_TAG_pointer_type || self.is_reference()
    }

    pub(super) fn is_reference(&self) -> bool {
        matches!(self.tag, gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type)
    }

    /// Whether it is a struct, class, union or enum.
    pub(super) fn is_definition(&self) -> bool {
        matches!(
            self.tag,
            gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type
                | gimli::DW_TAG_union_type
                | gimli::DW_TAG_enumeration_type
        )
    }
}
