//! The requests that we send. `kafka-protocol` pairs them with their replies only when it is built
//! with the broker's side too.

use kafka_protocol::{
    messages::{self, ApiKey},
    protocol::{Decodable, Encodable, HeaderVersion, Message},
};

pub(crate) trait Request: Message + Encodable + HeaderVersion {
    const KEY: ApiKey;
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident: $request:ident -> $response:ident,)*) => {$(
        impl Request for messages::$request {
            const KEY: ApiKey = ApiKey::$key;
            type Response = messages::$response;
        }
    )*};
}

requests! {
    ApiVersions: ApiVersionsRequest -> ApiVersionsResponse,
    ConsumerGroupDescribe: ConsumerGroupDescribeRequest -> ConsumerGroupDescribeResponse,
    CreateTopics: CreateTopicsRequest -> CreateTopicsResponse,
    DeleteTopics: DeleteTopicsRequest -> DeleteTopicsResponse,
    DescribeConfigs: DescribeConfigsRequest -> DescribeConfigsResponse,
    DescribeGroups: DescribeGroupsRequest -> DescribeGroupsResponse,
    DescribeLogDirs: DescribeLogDirsRequest -> DescribeLogDirsResponse,
    ListGroups: ListGroupsRequest -> ListGroupsResponse,
    ListOffsets: ListOffsetsRequest -> ListOffsetsResponse,
    Metadata: MetadataRequest -> MetadataResponse,
    SaslAuthenticate: SaslAuthenticateRequest -> SaslAuthenticateResponse,
    SaslHandshake: SaslHandshakeRequest -> SaslHandshakeResponse,
}
