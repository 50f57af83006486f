//! A reconciler's requests on their way to the API server and back.

use std::ops::Range;
use std::sync::Arc;

use podreeve::controller::api::classify;
use podreeve::kubernetes::Status;
use podreeve_engine::pod::Pod;
use podreeve_engine::reconciler::{Event, PodVerb, REQUEST_TIMEOUT, Request, RequestError, RequestKind};
use podreeve_engine::workflow::{ObjectRequest, Verb};
use serde_json::{Value, json};

use crate::kubelet::index_of;
use crate::weather::Fault;
use crate::world::World;

const TIMEOUT: u64 = REQUEST_TIMEOUT.as_millis() as u64;
const PROMPT: Range<u64> = 1..15;

impl World {
    pub fn send(&mut self, Request { kind, body }: Request) {
        let body =
            if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).expect("it is JSON") };
        self.note("reconciler", || match kind {
            RequestKind::Pod(..) => format!("asks {} {body}", describe(&kind)),
            _ => format!("asks {}", describe(&kind)),
        });
        self.check_request(&kind, &body);
        self.leader().unanswered += 1;
        let unknown = || Err(RequestError::Unknown("the connection was reset".into()));
        if let Some(failure) = self.refusal(&kind) {
            self.reply(PROMPT, kind, Err(failure));
        } else if self.strikes(Fault::Throttled) {
            self.reply(PROMPT, kind, Err(RequestError::Busy("too many requests".into())));
        } else if self.strikes(Fault::LostReply) {
            let delay = self.dice.pick(&[20..100, 20..100, TIMEOUT..TIMEOUT + 1]);
            self.reply(delay, kind.clone(), unknown());
            self.after(PROMPT, move |world| world.apply_unanswered(&kind, body));
        } else if self.strikes(Fault::LateRequest) {
            self.reply(PROMPT, kind.clone(), unknown());
            if self.dice.percent(80) {
                self.after(1..TIMEOUT, move |world| world.apply_unanswered(&kind, body));
            }
        } else {
            let [there, back] =
                [(); 2].map(|()| if self.strikes(Fault::SlowRequest) { 1..TIMEOUT / 2 } else { PROMPT });
            let term = self.controller.term;
            self.after(there, move |world| {
                if world.controller.term != term {
                    return world.apply_unanswered(&kind, body);
                }
                let result = world.apply(&kind, body);
                world.reply(back, kind, result);
            });
        }
    }

    /// An answer of the API server's, as the controller reads it.
    fn refusal(&mut self, kind: &RequestKind) -> Option<RequestError> {
        let outage = self.weather.outage.as_ref().filter(|it| it.during.contains(&self.clock));
        let lasting = outage.filter(|it| describe(kind).starts_with(&it.kind)).map(|it| it.code);
        let code = lasting
            .or_else(|| [401, 403, 404, 422].into_iter().find(|code| self.strikes(Fault::Refused(*code))))?;
        self.count("refusals");
        let message = match code {
            401 => "Unauthorized",
            403 => r#"it is forbidden: User "podreeve" cannot do that"#,
            404 => "the server could not find the requested resource",
            _ => "ValidatingAdmissionPolicy 'p' with binding 'p' denied request: no",
        };
        let creates = matches!(
            kind,
            RequestKind::CreatePod(_) | RequestKind::Object(ObjectRequest { verb: Verb::Create, .. })
        );
        self.history.has_invalid_object |= creates && code == 422;
        if let (RequestKind::Pod(pod, PodVerb::Patch), 401 | 403 | 422) = (kind, code) {
            self.cluster.sandboxes[index_of(&pod.uid)].was_refused_a_patch = true;
        }
        let status = json!({"kind": "Status", "message": message, "details": {}});
        let status =
            Status::new(code.try_into().expect("it is a status code"), status.to_string().as_bytes());
        Some(classify(&status, Some("name").filter(|_| !creates)))
    }

    fn reply(&mut self, delay: Range<u64>, kind: RequestKind, result: Result<Value, RequestError>) {
        let reply = self.in_this_term(move |world| {
            world
                .note("reconciler", || format!("hears {}: {:?}", describe(&kind), result.as_ref().map(drop)));
            world.leader().unanswered -= 1;
            world.tell(Event::Done(kind, result));
        });
        self.after(delay, reply);
    }

    fn apply_unanswered(&mut self, kind: &RequestKind, body: Value) {
        let known = self.cluster.sandboxes.len();
        drop(self.apply(kind, body));
        self.cluster.sandboxes[known..].iter_mut().for_each(|sandbox| sandbox.is_unanswered = true);
    }

    fn apply(&mut self, kind: &RequestKind, body: Value) -> Result<Value, RequestError> {
        self.note("api", || format!("does {}", describe(kind)));
        let object = |pod: Arc<Pod>| json!(*pod);
        let get = |world: &Self, name: &str| world.api.pods.get(name).cloned().ok_or(RequestError::NotFound);
        let written = match kind {
            RequestKind::ReadWorkflow => {
                return self.api.workflow.as_deref().cloned().ok_or(RequestError::NotFound);
            }
            RequestKind::FindPod(_, name) => return get(self, name).map(object),
            RequestKind::Pod(pod, PodVerb::Read) => return get(self, &pod.name).map(object),
            RequestKind::FindBaseline(_) => return Err(RequestError::NotFound),
            RequestKind::LookUpImage(_) => {
                return Ok(json!({"digest": "sha256:0", "platforms": {"amd64": {"entrypoint": ["run"]}}}));
            }
            RequestKind::SaveWorkflow => self.replace_workflow(body),
            RequestKind::CreatePod(_) => self.create_pod(&body).map(object),
            RequestKind::Pod(pod, PodVerb::Patch) => self.patch_pod(&pod.name, body).map(object),
            RequestKind::Pod(pod, PodVerb::Delete) => {
                let before = get(self, &pod.name)?;
                self.delete_pod(&pod.name, &body).inspect(|_| self.check_delete(&before)).map(object)
            }
            RequestKind::Object(object_request) => self.send_object_request(object_request, body),
        }?;
        if self.strikes(Fault::CrashAfterWrite) {
            let delay = self.dice.pick(&[0..1, 1..30]);
            self.after(delay, Self::crash);
        }
        Ok(written)
    }

    fn send_object_request(
        &mut self,
        object_request: &ObjectRequest,
        mut body: Value,
    ) -> Result<Value, RequestError> {
        let (key, objects) = ((object_request.kind, object_request.name.clone()), &mut self.api.objects);
        match object_request.verb {
            Verb::Read => objects.get(&key).cloned().ok_or(RequestError::NotFound),
            Verb::Create => Ok(objects.entry(key).or_insert(body).clone()),
            Verb::Apply(_) => {
                // Only a Service's is read.
                body["spec"]["clusterIP"] = "10.96.0.9".into();
                objects.insert(key, body.clone());
                Ok(body)
            }
            Verb::Merge(_) => {
                json_patch::merge(objects.entry(key).or_default(), &body);
                Ok(body)
            }
            Verb::Delete => objects.remove(&key).ok_or(RequestError::NotFound),
        }
    }
}

fn describe(kind: &RequestKind) -> String {
    match kind {
        RequestKind::CreatePod(id) => format!("CreatePod {}/{}/{}", id.node, id.epoch, id.replacement),
        RequestKind::FindPod(id, _) => format!("FindPod {}/{}/{}", id.node, id.epoch, id.replacement),
        RequestKind::Pod(pod, action) => format!("{action:?} {}", pod.uid),
        other => format!("{other:?}"),
    }
}
