"""An MLServer runtime for an ONNX file. It runs in MLServer's venv, without fedsilo."""

import onnxruntime
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class OnnxModel(MLModel):
    async def load(self):
        self.session = onnxruntime.InferenceSession(self.settings.parameters.uri)
        return True

    async def predict(self, payload):
        inputs = {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
        names = [output.name for output in payload.outputs or self.session.get_outputs()]
        outputs = list(map(NumpyCodec.encode_output, names, self.session.run(names, inputs)))
        return InferenceResponse(model_name=self.name, outputs=outputs)
