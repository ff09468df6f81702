//! Which consumer groups are reading which topics.

use std::collections::{BTreeSet, HashMap};

use bytes::Buf;
use kafka_protocol::{
    ResponseError,
    messages::{ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, ListGroupsRequest},
};

use super::wire::Connection;

/// The ids of groups, by topic.
pub(super) type Readers = HashMap<String, BTreeSet<String>>;

/// Of the groups that the broker coordinates. Nothing if any is in doubt.
pub(super) async fn readers(connection: &mut Connection) -> Option<Readers> {
    let listing = connection.inquire(&ListGroupsRequest::default()).await;
    let (mut classic, mut modern) = (Vec::new(), Vec::new());
    for group in listing.filter(|listing| listing.error_code == 0)?.groups {
        if &group.protocol_type == "consumer" && &group.group_state != "Empty" {
            // Under the protocol of Kafka 4, the broker assigns partitions, and not a member.
            let is_modern = group.group_type.eq_ignore_ascii_case("consumer");
            if is_modern { &mut modern } else { &mut classic }.push(group.group_id);
        }
    }
    let mut readers = Readers::new();
    let mut note = |topic: String, group: &GroupId| {
        readers.entry(topic).or_default().insert(group.to_string());
    };
    let is_known = |code| [0, ResponseError::GroupIdNotFound.code()].contains(&code).then_some(());
    if !classic.is_empty() {
        let request = DescribeGroupsRequest::default().with_groups(classic);
        for group in connection.inquire(&request).await?.groups {
            is_known(group.error_code)?;
            let members = group.members.iter();
            let topics = members.filter_map(|member| assigned_topics(&member.member_assignment));
            topics.flatten().for_each(|topic| note(topic, &group.group_id));
        }
    }
    if !modern.is_empty() {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(modern);
        for group in connection.inquire(&request).await?.groups {
            is_known(group.error_code)?;
            let all = group.members.iter().flat_map(|member| &member.assignment.topic_partitions);
            let assigned = all.filter(|topic| !topic.partitions.is_empty());
            assigned.for_each(|topic| note(topic.topic_name.to_string(), &group.group_id));
        }
    }
    Some(readers)
}

/// Any client may have written these bytes, and `kafka-protocol` would allocate whatever they claim.
fn assigned_topics(mut bytes: &[u8]) -> Option<Vec<String>> {
    let _version = bytes.try_get_i16().ok()?;
    let mut topics = Vec::new();
    for _ in 0..bytes.try_get_i32().ok()? {
        let length = bytes.try_get_u16().ok()?;
        let name = bytes.split_off(..usize::from(length))?;
        let partitions = bytes.try_get_u32().ok()? as usize;
        bytes = bytes.get(partitions.checked_mul(size_of::<i32>())?..)?;
        if partitions > 0 {
            topics.push(String::from_utf8_lossy(name).into_owned());
        }
    }
    Some(topics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_gives_the_topics_with_partitions_and_a_broken_one_gives_none() {
        let whole = b"\0\x03\0\0\0\x02\0\x01a\0\0\0\0\0\x02bc\0\0\0\x01\0\0\0\x07";
        assert_eq!(assigned_topics(whole).unwrap(), ["bc"]);
        for end in 0..whole.len() {
            assert_eq!(assigned_topics(&whole[..end]), None);
        }
        assert_eq!(assigned_topics(b"\0\0\x7f\xff\xff\xff\0\x01a\xff\xff\xff\xff"), None);
    }
}
