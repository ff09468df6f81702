//! The labels that the numbers of ENUM and SET values stand for.

/// Index 0, which stands for an invalid value, is empty text.
#[inline]
pub(crate) fn enum_label(members: &[String], index: u64) -> &str {
    members.get((index as usize).wrapping_sub(1)).map_or("", String::as_str)
}

/// With commas between them.
pub(crate) fn write_set_labels(out: &mut Vec<u8>, members: &[String], mask: u64) {
    let chosen = members.iter().zip(0..u64::BITS).filter(|(_, bit)| mask >> bit & 1 == 1);
    for (nth, (member, _)) in chosen.enumerate() {
        if nth > 0 {
            out.push(b',');
        }
        out.extend_from_slice(member.as_bytes());
    }
}

pub(crate) fn set_labels(members: &[String], mask: u64) -> String {
    let mut labels = Vec::new();
    write_set_labels(&mut labels, members, mask);
    String::from_utf8(labels).unwrap_or_default()
}
