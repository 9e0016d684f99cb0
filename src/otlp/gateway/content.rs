//! Applies the content level and redaction to native telemetry. An attribute that is on no list is
//! content, whoever has sent it.

use std::borrow::Cow;
use std::collections::HashMap;

use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{Gauge, Metric, Sum};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;

use super::policy::Policy;
use crate::enrich::classify::privacy::{MAX_LINE, MAX_PART, Privacy};
use crate::enrich::redact::{self, Redactor};
use crate::model::record::Content as Level;
use crate::otlp::resource::is_loki_label;
use crate::otlp::{self, Any, AnyValue, Batch, InstrumentationScope, KeyValue, Resource};
use crate::system::config::Config;
use crate::system::config::listed;

/// Loki refuses an entry with over 128 items or 64 KB of metadata, its resource's included.
const MAX_ATTRIBUTES: usize = 96;
const MAX_ATTRIBUTE_BYTES: usize = 48 << 10;
/// Marks what has been through this gateway, so that it cannot go round for ever.
pub const PASSED: &str = "hooktel.gateway";
/// It goes before an attribute that Loki must not make a label.
pub const UNLABELLED: &str = "native.";

#[derive(Clone, Copy)]
enum Rule {
    Drop,
    Secret,
    Content(Level),
    Name,
    /// An id is random by nature, which does not make it a secret.
    Id,
    /// Free text or a path is content even there.
    Word,
}

pub struct Content<'a> {
    policy: Policy,
    level: Level,
    redactor: Option<Redactor>,
    rules: HashMap<String, Rule>,
    config: &'a Config,
}

fn reads_like_content(text: &str) -> bool {
    text.len() > 128
        || text
            .bytes()
            .any(|byte| byte.is_ascii_whitespace() || matches!(byte, b'/' | b'\\' | b'{'))
}

impl<'a> Content<'a> {
    pub fn new(config: &'a Config, level: Level) -> Self {
        Content {
            policy: Policy::of(&config.gateway),
            level,
            redactor: None,
            rules: HashMap::new(),
            config,
        }
    }

    /// Redacts, and drops what is above the level.
    pub fn clean(mut self, batch: &mut Batch) {
        self.redactor = Some(Privacy::new(self.config).redactor);
        self.narrow(batch);
    }

    /// Drops what is above the level, from a batch that is already redacted.
    pub fn narrow(mut self, batch: &mut Batch) {
        match batch {
            Batch::Logs(logs) => {
                for sender in &mut logs.resource_logs {
                    self.resource(sender.resource.get_or_insert_default());
                    let service = otlp::resource_text(sender.resource.as_ref(), SERVICE_NAME);
                    let namespace = service.replace('-', "_") + ".";
                    for group in &mut sender.scope_logs {
                        self.scope(&mut group.scope);
                        group.log_records.iter_mut().for_each(|log| self.log(log, &namespace));
                    }
                }
            }
            Batch::Traces(traces) => {
                for sender in &mut traces.resource_spans {
                    self.resource(sender.resource.get_or_insert_default());
                    for group in &mut sender.scope_spans {
                        self.scope(&mut group.scope);
                        group.spans.iter_mut().for_each(|span| self.span(span));
                    }
                }
            }
            Batch::Metrics(metrics) => {
                for sender in &mut metrics.resource_metrics {
                    self.resource(sender.resource.get_or_insert_default());
                    for group in &mut sender.scope_metrics {
                        self.scope(&mut group.scope);
                        group.metrics.iter_mut().for_each(|metric| self.metric(metric));
                    }
                }
            }
        }
    }

    fn resource(&mut self, resource: &mut Resource) {
        self.attributes(&mut resource.attributes);
    }

    fn scope(&mut self, scope: &mut Option<InstrumentationScope>) {
        if let Some(scope) = scope {
            self.attributes(&mut scope.attributes);
        }
    }

    /// A sender may repeat the event's name as the body, after its own `namespace`.
    fn log(&mut self, log: &mut LogRecord, namespace: &str) {
        self.attributes(&mut log.attributes);
        // An agent may put a source location there.
        log.event_name.clear();
        let event = otlp::text(&log.attributes, "event.name").unwrap_or("log").to_owned();
        let is_name = otlp::as_text(log.body.as_ref()).and_then(|it| it.strip_prefix(namespace))
            == Some(&event);
        let keeps_body = match &mut log.body {
            Some(body) if body.value.is_some() => {
                is_name || self.value(body, Rule::Content(Level::Full))
            }
            _ => false,
        };
        if !keeps_body {
            // Loki needs some line to show.
            log.body = Some(otlp::any(event));
        }
    }

    fn span(&mut self, span: &mut Span) {
        self.text(&mut span.name, Rule::Name);
        self.attributes(&mut span.attributes);
        for link in &mut span.links {
            self.attributes(&mut link.attributes);
        }
        for event in &mut span.events {
            if !self.text(&mut event.name, Rule::Word) {
                event.name = "event".to_owned();
            }
            self.attributes(&mut event.attributes);
        }
        if let Some(status) = span.status.as_mut().filter(|status| !status.message.is_empty())
            && !self.text(&mut status.message, Rule::Content(Level::Summary))
        {
            status.message.clear();
        }
    }

    fn metric(&mut self, metric: &mut Metric) {
        match &mut metric.data {
            Some(Data::Sum(Sum { data_points, .. }) | Data::Gauge(Gauge { data_points })) => {
                for point in data_points {
                    self.attributes(&mut point.attributes);
                }
            }
            Some(Data::Histogram(histogram)) => {
                for point in &mut histogram.data_points {
                    self.attributes(&mut point.attributes);
                }
            }
            _ => metric.data = None,
        }
    }

    /// Beside the listed names, these are the gateway's own attributes and the config's tags.
    fn is_name(&self, key: &str) -> bool {
        listed(&self.policy.names, key)
            || key == PASSED
            || is_loki_label(key.strip_prefix(UNLABELLED).unwrap_or(key))
            || self.config.identity.resource_attributes.0.contains_key(key)
    }

    fn rule(&mut self, key: &str) -> Rule {
        if let Some(rule) = self.rules.get(key) {
            return *rule;
        }
        let is_listed = self.is_name(key) || listed(&self.policy.metadata_attributes, key);
        let rule = match key {
            // Loki fails a whole request for one name that has no letter or digit.
            _ if listed(&self.policy.drop_attributes, key)
                || key.len() > 256
                || !key.contains(|c: char| c.is_ascii_alphanumeric()) =>
            {
                Rule::Drop
            }
            _ if listed(&self.policy.summary_attributes, key) => Rule::Content(Level::Summary),
            _ if listed(&self.policy.full_attributes, key) => Rule::Content(Level::Full),
            _ if !is_listed && self.level < Level::Full => Rule::Drop,
            _ if redact::names_a_secret(key) => Rule::Secret,
            _ if self.is_name(key) => Rule::Name,
            _ if key.rsplit(['.', '_']).next() == Some("id") => Rule::Id,
            _ => Rule::Word,
        };
        self.rules.insert(key.to_owned(), rule);
        rule
    }

    fn attributes(&mut self, attributes: &mut Vec<KeyValue>) {
        let mut room = MAX_ATTRIBUTE_BYTES;
        for mut attribute in std::mem::take(attributes) {
            let rule = self.rule(&attribute.key);
            let Some(value) = &mut attribute.value else { continue };
            let is_kept = self.value(value, rule);
            let size = attribute.key.len() + prost::Message::encoded_len(value);
            if is_kept && size <= room {
                room -= size;
                attributes.push(attribute);
            }
        }
        attributes.truncate(MAX_ATTRIBUTES);
    }

    /// Cleans a value, and says whether to keep it.
    fn value(&mut self, value: &mut AnyValue, rule: Rule) -> bool {
        match (&mut value.value, rule) {
            (_, Rule::Drop) | (Some(Any::BytesValue(_)), _) => false,
            (_, Rule::Content(level)) if level > self.level => false,
            (Some(Any::StringValue(text)), _) => self.text(text, rule),
            (Some(Any::ArrayValue(array)), _) => {
                array.values.retain_mut(|item| self.value(item, rule));
                true
            }
            (Some(Any::KvlistValue(list)), _) => {
                self.attributes(&mut list.values);
                self.level == Level::Full
            }
            _ => true,
        }
    }

    fn text(&self, text: &mut String, rule: Rule) -> bool {
        let needs = match rule {
            Rule::Content(level) => level,
            Rule::Word | Rule::Id if reads_like_content(text) => Level::Full,
            _ => Level::Metadata,
        };
        if needs > self.level {
            return false;
        }
        let limit = if self.level == Level::Full { MAX_PART } else { MAX_LINE };
        match (&self.redactor, rule) {
            (Some(_), Rule::Secret) => *text = redact::MASK.to_owned(),
            (Some(redactor), _) => {
                let harmless = text.len() <= limit
                    && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'@');
                let has_secret = || match rule {
                    Rule::Id if needs == Level::Metadata => {
                        redact::id_has_secret(text) || redactor.matches_own_pattern(text)
                    }
                    _ => matches!(redactor.redact(text), Cow::Owned(_)),
                };
                if !harmless || has_secret() {
                    *text =
                        redact::without_emails(&redactor.excerpt(text, limit + 256)).into_owned();
                }
            }
            (None, _) => {}
        }
        text.truncate(text.floor_char_boundary(limit));
        true
    }
}
