//! Sizes, alignments and offsets by C's rules. `verify` has real compilers confirm them.

use anyhow::{Context, Result, ensure};

use super::model::{Api, Record, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: usize,
    pub align: usize,
}

const POINTER: Layout = Layout { size: 8, align: 8 };

pub fn of_type(api: &Api, ty: &Type) -> Result<Layout> {
    let name = match api.resolve(ty) {
        Type::Pointer { .. } | Type::Callback(_) => return Ok(POINTER),
        Type::Array(element, len) => {
            let element = of_type(api, element)?;
            return Ok(Layout { size: element.size * len, ..element });
        }
        Type::Named(name) => name,
    };
    let size = match &**name {
        "c_char" | "c_schar" | "c_uchar" | "i8" | "u8" => 1,
        "c_short" | "c_ushort" | "i16" | "u16" => 2,
        "c_int" | "c_uint" | "i32" | "u32" | "f32" => 4,
        "c_longlong" | "c_ulonglong" | "i64" | "u64" | "f64" | "isize" | "usize" => 8,
        "c_long" | "c_ulong" if api.has_short_long => 4,
        "c_long" | "c_ulong" => 8,
        _ if api.enums.contains_key(name) => 4,
        _ => {
            let record =
                api.records.get(name).with_context(|| format!("{name} has no known layout"))?;
            return Ok(of_record(api, record).with_context(|| format!("in {name}"))?.0);
        }
    };
    Ok(Layout { size, align: size })
}

/// A record's layout, and the offset of each member.
pub fn of_record(api: &Api, record: &Record) -> Result<(Layout, Vec<usize>)> {
    let (mut end, mut align, mut offsets) = (0_usize, record.min_align, Vec::new());
    for member in &record.members {
        let mut widest = Layout { size: 0, align: 1 };
        for field in &member.fields {
            let layout = of_type(api, &field.ty)?;
            widest = Layout {
                size: widest.size.max(layout.size),
                align: widest.align.max(layout.align),
            };
        }
        let offset = end.next_multiple_of(widest.align);
        offsets.push(offset);
        end = offset + widest.size.next_multiple_of(widest.align);
        align = align.max(widest.align);
    }
    Ok((Layout { size: end.next_multiple_of(align), align }, offsets))
}

/// The same API with Windows' `long`. `parsed` lends the alignments that are written in terms of it.
pub fn for_windows(api: &Api, parsed: &Api) -> Api {
    let mut windows = Api { has_short_long: true, ..api.clone() };
    for (name, record) in &mut windows.records {
        record.min_align = parsed.records.get(name).map_or(record.min_align, |it| it.min_align);
    }
    windows
}

/// Padding and union arms are emitted as bytes, which would move floats to other registers.
pub fn check_by_value(api: &Api) -> Result<()> {
    for (name, signature) in &api.functions {
        let parameters = signature.parameters.iter().map(|(name, ty)| (&**name, ty));
        for (parameter, ty) in
            parameters.chain(signature.output.iter().map(|ty| ("its result", ty)))
        {
            let is_record =
                api.resolve(ty).name().is_some_and(|name| api.records.contains_key(name));
            ensure!(
                !(is_record && has_floats(api, ty)) || is_complex(api, ty),
                "{name} passes {parameter}, a struct with floats, by value, which the generator cannot translate"
            );
        }
    }
    Ok(())
}

/// Whether it is a pair of floats of one type, such as `cuComplex`, which is emitted with no bytes.
fn is_complex(api: &Api, ty: &Type) -> bool {
    let record = api.resolve(ty).name().and_then(|name| api.records.get(name));
    let Some([re, im]) = record.map(|record| &record.members[..]) else { return false };
    let ([re], [im]) = (&re.fields[..], &im.fields[..]) else { return false };
    let is_float = matches!(api.resolve(&re.ty).name(), Some("f32" | "f64"));
    let is_tight =
        || Ok::<_, anyhow::Error>(of_type(api, ty)?.size == 2 * of_type(api, &re.ty)?.size);
    is_float && re.ty == im.ty && is_tight().unwrap_or(false)
}

fn has_floats(api: &Api, ty: &Type) -> bool {
    match api.resolve(ty) {
        Type::Array(element, _) => has_floats(api, element),
        Type::Named(name) => {
            api.records.get(name).map_or(matches!(&**name, "f32" | "f64"), |record| {
                let mut fields = record.members.iter().flat_map(|member| &member.fields);
                fields.any(|field| has_floats(api, &field.ty))
            })
        }
        _ => false,
    }
}
